package main

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	syncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

// An acquirer waits for one lock until it is granted or ctx is cancelled. Each slot has its own.
type acquirer func(ctx context.Context, name string) (release func(), err error)

var adapters = map[string]func(job) (newAcquirer func() acquirer, closeClient func()){
	"redsync":     openRedsync,
	"rueidislock": openRueidis,
	"etcd":        openEtcd,
}

func (j job) getAddresses() []string {
	_, hosts, _ := strings.Cut(j["url"], "://")
	return strings.Split(hosts, ",")
}

func connectGoRedis(j job, address string) redis.UniversalClient {
	poolSize := j.getInt("concurrency")
	if j.getInt("cluster") != 0 {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{address}, PoolSize: poolSize, MinIdleConns: poolSize})
	}
	return redis.NewClient(&redis.Options{Addr: address, PoolSize: poolSize, MinIdleConns: poolSize})
}

func openRedsync(j job) (func() acquirer, func()) {
	var clients []redis.UniversalClient
	var pools []syncredis.Pool
	for _, address := range j.getAddresses() {
		client := connectGoRedis(j, address)
		if cluster, isCluster := client.(*redis.ClusterClient); isCluster {
			// A cluster client fills a node's pool at its first command.
			exitOnError(cluster.ForEachMaster(context.Background(), func(ctx context.Context, node *redis.Client) error {
				return node.Ping(ctx).Err()
			}))
		}
		clients = append(clients, client)
		pools = append(pools, goredis.NewPool(client))
	}
	options := []redsync.Option{redsync.WithTries(math.MaxInt32)}
	if pollMs := j.getInt("poll_ms"); pollMs > 0 {
		options = append(options, redsync.WithRetryDelay(time.Duration(pollMs)*time.Millisecond))
	}

	locker := redsync.New(pools...)
	newAcquirer := func() acquirer {
		return func(ctx context.Context, name string) (func(), error) {
			mutex := locker.NewMutex(name, options...)
			return func() { must(mutex.Unlock()) }, mutex.LockContext(ctx)
		}
	}
	return newAcquirer, func() {
		for _, client := range clients {
			exitOnError(client.Close())
		}
	}
}

// openRueidis uses the options that rueidislock recommends for one server of Redis 7.0.5 or later.
func openRueidis(j job) (func() acquirer, func()) {
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: j.getAddresses()},
		KeyMajority:    1,
		NoLoopTracking: true,
	}))
	newAcquirer := func() acquirer {
		return func(ctx context.Context, name string) (func(), error) {
			// Cancelling lockContext releases the lock, so ctx is attached only during the wait.
			lockContext, cancel := context.WithCancel(context.Background())
			detach := context.AfterFunc(ctx, cancel)
			_, release, err := locker.WithContext(lockContext, name)
			if !detach() {
				return nil, ctx.Err()
			}
			return release, err
		}
	}
	return newAcquirer, locker.Close
}

// openEtcd gives each slot a session, because mutexes of one session do not exclude each other.
func openEtcd(j job) (func() acquirer, func()) {
	client := must(etcd.New(etcd.Config{Endpoints: j.getAddresses(), Logger: zap.NewNop()}))
	var sessions []*concurrency.Session
	newAcquirer := func() acquirer {
		session := must(concurrency.NewSession(client))
		sessions = append(sessions, session)
		return func(ctx context.Context, name string) (func(), error) {
			mutex := concurrency.NewMutex(session, name)
			return func() { exitOnError(mutex.Unlock(context.Background())) }, mutex.Lock(ctx)
		}
	}
	return newAcquirer, func() {
		for _, session := range sessions {
			exitOnError(session.Close())
		}
		exitOnError(client.Close())
	}
}
