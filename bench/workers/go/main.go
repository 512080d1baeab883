// The benchmark's Go worker. bench/README.md documents the protocol.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	_ "unsafe" // for go:linkname
)

const spinThreshold = 100 * time.Microsecond

// getTimeNs reads CLOCK_MONOTONIC, which package time does not expose.
//
//go:linkname getTimeNs runtime.nanotime
func getTimeNs() int64

type job map[string]string

func (j job) getInt(key string) int {
	return must(strconv.Atoi(j[key]))
}

func must[T any](value T, err error) T {
	exitOnError(err)
	return value
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// delay sleeps in the kernel, as the other workers do: time.Sleep rounds to milliseconds.
func delay(duration time.Duration) {
	if duration >= spinThreshold {
		remaining := syscall.NsecToTimespec(int64(duration))
		for syscall.Nanosleep(&remaining, &remaining) == syscall.EINTR {
		}
	} else if duration > 0 {
		for end := getTimeNs() + int64(duration); getTimeNs() < end; {
		}
	}
}

// readNameSequence returns nil if the job has no name sequences.
func readNameSequence(j job, slotIndex int) []string {
	pathPrefix := j["name_sequence_prefix"]
	if pathPrefix == "" {
		return nil
	}
	return strings.Fields(string(must(os.ReadFile(pathPrefix + strconv.Itoa(slotIndex)))))
}

func runIterations(ctx context.Context, j job, acquire acquirer, slotIndex, deadlineNs int64) (records []int64) {
	holdTime := time.Duration(j.getInt("hold_us")) * time.Microsecond
	thinkTime := time.Duration(j.getInt("think_us")) * time.Microsecond
	namePrefix, nameStride := j["name_prefix"], j.getInt("name_stride")
	nameNumber := int(slotIndex) % j.getInt("name_count")
	nameSequence := readNameSequence(j, int(slotIndex))
	for i, requestedNs := 0, getTimeNs(); requestedNs < deadlineNs; i, requestedNs = i+1, getTimeNs() {
		nameSuffix := strconv.Itoa(nameNumber)
		if nameSequence != nil {
			nameSuffix = nameSequence[i%len(nameSequence)]
		}
		release, err := acquire(ctx, namePrefix+nameSuffix)
		nameNumber += nameStride
		acquiredNs := getTimeNs()
		if err != nil && acquiredNs >= deadlineNs {
			return append(records, requestedNs, acquiredNs, 0, slotIndex, 0)
		}
		exitOnError(err)
		delay(holdTime)
		records = append(records, requestedNs, acquiredNs, getTimeNs(), slotIndex, 0)
		release()
		delay(thinkTime)
	}
	return records
}

func runJob(j job, input *bufio.Scanner) {
	if j["mode"] == "async" {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	newAcquirer, closeClient := adapters[j["lock"]](j)
	acquirers := make([]acquirer, j.getInt("concurrency"))
	for i := range acquirers {
		acquirers[i] = newAcquirer()
	}
	fmt.Println("ready")
	input.Scan()
	deadlineNs := int64(must(strconv.Atoi(input.Text())))

	logs := make([][]int64, len(acquirers))
	var slots sync.WaitGroup
	for i := range logs {
		slots.Go(func() {
			ctx, cancel := context.WithCancel(context.Background())
			defer time.AfterFunc(time.Duration(deadlineNs-getTimeNs()), cancel).Stop()
			slotIndex := j.getInt("first_slot") + i
			logs[i] = runIterations(ctx, j, acquirers[i], int64(slotIndex), deadlineNs)
		})
	}
	slots.Wait()
	closeClient()
	bytes := must(binary.Append(nil, binary.NativeEndian, slices.Concat(logs...)))
	exitOnError(os.WriteFile(j["log_path"], bytes, 0o600))
	fmt.Println("done")
}

func main() {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		j := job{}
		for setting := range strings.FieldsSeq(input.Text()) {
			key, value, _ := strings.Cut(setting, "=")
			j[key] = value
		}
		runJob(j, input)
	}
}
