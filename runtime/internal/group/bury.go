package group

import (
	"context"
	"strings"
	"time"

	"github.com/weir/weir/runtime/internal/broker"
	"github.com/weir/weir/runtime/internal/deadletter"
	"github.com/weir/weir/runtime/internal/policy"
)

// reburyIn is how soon a dead letter that couldn't be stored is tried again.
const reburyIn = 2 * time.Second

// bury stores a message as a dead letter, and settles it only once that is confirmed.
func (s *session) bury(it *item, f policy.Failure) {
	letter := s.letter(it, f)
	log := s.logFailure("dead letter stored", it, f)
	s.write(it, func(ctx context.Context) error {
		put := func(ctx context.Context) error { return s.g.deps.Letters.Put(ctx, letter) }
		if err := broker.Insist(ctx, put); err != nil {
			s.g.complain("a dead letter can't be stored, so its message stays pending", err)
			return err
		}
		s.g.recovered()
		log()
		return nil
	}, func(err error, now time.Time) {
		if err == nil {
			s.g.counts.deadLetter.Add(1)
			s.giveUp(it, now)
			return
		}
		// Its record leads straight back here, on any replica, without another call.
		s.save(it, nil, func(now time.Time) { s.postpone(it, now.Add(reburyIn), now) })
	})
}

func (s *session) letter(it *item, f policy.Failure) *deadletter.Letter {
	p := it.history()
	l := &deadletter.Letter{
		MessageID: s.id(it, new(strings.Builder)), Group: s.g.name, Stream: s.setup.Stream, Sequence: it.sequence(),
		Subject: it.msg.Subject, Header: it.msg.Header, Data: it.msg.Data, Key: s.setup.messageKey(it),
		Class: f.Class(), Classes: f.Classes, Error: f.Text, Attempts: p.Count,
		Published: time.Unix(0, it.published), FirstFailure: p.FirstFailure,
	}
	if it.guest != nil {
		was := it.guest.letter
		l.Stream, l.Replays, l.Edited = was.Stream, was.Replays+1, was.Edited
	}
	return l
}
