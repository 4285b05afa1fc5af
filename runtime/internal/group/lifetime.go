package group

import (
	"context"
	"sync"
	"time"
)

const (
	// stragglerGrace is how long a cancelled handler has to return.
	stragglerGrace = time.Second
	flushTimeout   = 2 * time.Second

	// A pull can't be cancelled, so its length is how long stopping can take. A handover waits for it too.
	longestPull          = time.Second
	longestExclusivePull = 400 * time.Millisecond
)

// ending holds the ways in which a session can be told to end. A nil channel never fires.
type ending struct {
	drain <-chan struct{} // finish what is running, and hand back the rest
	abort <-chan struct{} // likewise, but cancel the handlers
	lost  <-chan struct{} // the messages are no longer ours to settle
}

// run serves until the session ends, and stops in stages: no more pulls, no more calls, the last acks.
func (s *session) run(end ending) error {
	defer s.cancel()
	if err := s.subscribe(); err != nil {
		return err
	}

	var sender, feeder sync.WaitGroup
	sending, stopSending := context.WithCancel(context.Background())
	feeding, stopFeeding := context.WithCancel(context.Background())
	sender.Go(func() { s.settler.Run(sending) })
	feeder.Go(func() { s.g.deps.Letters.Feed(feeding, s.g.name, s.offer) })

	s.attend(end, stopFeeding)
	s.acquitStragglers()

	s.mu.Lock()
	s.handBack(true)
	s.callBack(true, time.Now()) // for the replicas that stay to look after
	s.dropLanes()
	confirm, stragglers := s.phase != abandoned, s.pool.calls > 0
	s.phase = over
	s.pool.work.Broadcast()
	s.mu.Unlock()

	s.puller.Close()
	stopFeeding()
	stopSending()
	sender.Wait()
	s.settler.Flush()
	var err error
	if confirm {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		err = s.settler.Confirm(ctx)
	}
	s.errands.stop()
	feeder.Wait()
	if !stragglers {
		s.children.Wait()
	}
	return err
}

func (s *session) subscribe() error {
	longest := longestPull
	if s.role != "" {
		longest = longestExclusivePull
	}
	s.mu.Lock()
	d := s.durable
	s.mu.Unlock()
	puller, err := s.g.deps.Broker.NewPuller(d, s.settler, longest, s.receive)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.puller = puller; err != nil {
		s.phase = over
	}
	return err
}

// drain stops pulls and new calls.
func (s *session) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase = max(s.phase, draining)
}

// loseLease leaves what the session holds to the next holder. A running message follows when its call returns.
func (s *session) loseLease(now time.Time) {
	for _, it := range s.items() {
		if it.stage != running && it.stage != unverified {
			s.g.leftovers.add(s.durable, it)
		}
	}
	s.deposed = true
	s.abandon(now)
	s.g.askRecheck()
}

// abandon cancels the handlers and forgets every message, because the lease or the durable is gone. Only those that
// came while that was in doubt are handed back: they may be the successor's.
func (s *session) abandon(time.Time) {
	for _, it := range s.items() {
		if it.stage == unverified {
			s.giveBack(it)
		} else {
			s.release(it, false)
		}
	}
	s.phase, s.absences = max(s.phase, abandoned), absences{}
	s.cancel()
}

// handBack returns messages to the broker in stream order: all, or only those that no work has begun on.
func (s *session) handBack(all bool) {
	for _, it := range s.items() {
		if all || (it.stage != running && it.stage != recording && it.stage != finished) {
			s.giveBack(it)
		}
	}
}
