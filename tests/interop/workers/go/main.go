// redsync, on one server, Sentinel or a quorum. ../../harness.py documents the protocol.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	syncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

func connect(url string) *redsync.Redsync {
	_, hosts, _ := strings.Cut(url, "://")
	if sentinels, master, found := strings.Cut(hosts, "#"); found {
		options := redis.FailoverOptions{MasterName: master, SentinelAddrs: strings.Split(sentinels, ",")}
		return redsync.New(goredis.NewPool(redis.NewFailoverClient(&options)))
	}
	var pools []syncredis.Pool
	for address := range strings.SplitSeq(hosts, ",") {
		pools = append(pools, goredis.NewPool(redis.NewClient(&redis.Options{Addr: address})))
	}
	return redsync.New(pools...)
}

func acquire(mutex *redsync.Mutex, wait time.Duration) error {
	if wait == 0 {
		return mutex.TryLock()
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	return mutex.LockContext(ctx)
}

func printStatus(err error, failureStatus string) {
	if err != nil {
		fmt.Printf("%s %q\n", failureStatus, err.Error())
	} else {
		fmt.Println("ok")
	}
}

func main() {
	logging.Disable()
	locks := connect(os.Args[1])
	var mutex *redsync.Mutex
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "release" {
			_, err := mutex.Unlock()
			printStatus(err, "lost")
			continue
		}
		var kind, name string
		var waitMs, leaseMs time.Duration
		if _, err := fmt.Sscanf(lines.Text(), "acquire %s %s %d %d", &kind, &name, &waitMs, &leaseMs); err != nil {
			log.Fatal(err)
		}
		mutex = locks.NewMutex(name, redsync.WithTries(math.MaxInt32), redsync.WithExpiry(leaseMs*time.Millisecond))
		printStatus(acquire(mutex, waitMs*time.Millisecond), "busy")
	}
}
