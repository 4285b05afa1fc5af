package deadletter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/runtime/internal/natstest"
)

func TestReplayNeedsNoRoomAndReachesOneGroup(t *testing.T) {
	t.Parallel()
	r := start(t, func(c *jetstream.StreamConfig) { c.MaxMsgs = 4 })
	want := []*Letter{letter("orders", 1), large("orders", 2)}
	r.put(want[0], letter("mail", 9), want[1])
	require.ErrorIs(t, r.Put(t.Context(), letter("orders", 3)), ErrFull)

	job := r.replay(Filter{Group: "orders"})
	assert.Equal(t, JobQueued, job.State)
	r.drain("mail", func(l *Letter) { t.Errorf("%s reached the wrong group", l.MessageID) })
	letters, _ := r.feed("orders")
	first, second := receive(t, letters), receive(t, letters)
	requireSame(t, want[0], first.Letter)
	requireSame(t, want[1], second.Letter)
	assert.Len(t, r.left(), 3, "nothing goes before it has settled")

	first.done(true)
	second.done(true)
	job = r.await(job, Job.Finished)
	assert.Equal(t, []any{JobDone, uint64(2), uint64(2), "oncall"}, []any{job.State, job.Total, job.Done, job.Who})
	assert.EqualValues(t, 1, r.state().Msgs)
	assert.Eventually(t, func() bool { return r.fleet.Leader("replay.orders") == "" }, patience, 10*time.Millisecond)
}

func TestALetterThatFailsAgainIsKeptAndNotRunTwice(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.fill(50, func(n int) *Letter { return letter([]string{"orders", "mail"}[n%2], n) })
	jobs, err := r.Replay(t.Context(), Filter{Class: "http_5xx"}, oncall)
	require.NoError(t, err)
	require.Len(t, jobs, 2, "one for each group")
	r.put(letter("orders", 99))

	for _, job := range jobs {
		r.drain(job.Group, func(l *Letter) {
			l.Replays++
			assert.NoError(t, r.Put(t.Context(), l))
		})
		assert.EqualValues(t, 25, r.await(job, Job.Finished).Done)
	}
	replays := map[int]int{}
	for _, e := range r.listAll(Filter{}, 0) {
		replays[e.Replays]++
	}
	assert.Equal(t, map[int]int{0: 1, 1: 50}, replays)
}

func TestASlowLetterHoldsUpNothingAndRunsOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1), letter("orders", 2))
	letters, _ := r.feed("orders")
	first := r.replay(Filter{})
	slow := receive(t, letters)
	receive(t, letters).done(true)
	r.await(first, func(j Job) bool { return j.Done == 1 })

	r.put(letter("orders", 3))
	second := r.replay(Filter{})
	next := receive(t, letters)
	require.Equal(t, "orders-3", next.MessageID)
	next.done(true)
	assert.False(t, r.await(second, func(j Job) bool { return j.Done == 1 }).Finished(), "it covers the slow letter too")

	slow.done(true)
	assert.EqualValues(t, 2, r.await(first, Job.Finished).Done)
	assert.EqualValues(t, 2, r.await(second, Job.Finished).Done)
	assert.Empty(t, r.left())
}

func TestOverlappingJobsOnACluster(t *testing.T) {
	t.Parallel()
	const n = 200
	var replicas []*replica
	for _, server := range natstest.StartCluster(t, 3)[:2] {
		replicas = append(replicas, join(t, server, func(c *jetstream.StreamConfig) { c.Replicas = 3 }))
	}
	r := replicas[0]
	r.fill(n, func(i int) *Letter { return letter("orders", i) })
	r.put(large("orders", n))
	jobs := []Job{r.replay(Filter{}), r.replay(Filter{Subject: "orders.>"}), r.replay(Filter{IDs: []string{r.newestID()}})}

	var seen sync.Map
	var runs atomic.Int64
	for _, r := range replicas {
		r.drain("orders", func(l *Letter) {
			runs.Add(1)
			_, twice := seen.LoadOrStore(l.ID, true)
			assert.False(t, twice, l.MessageID)
		})
	}
	for _, job := range jobs {
		r.await(job, Job.Finished)
	}
	assert.EqualValues(t, n+1, runs.Load())
	assert.Empty(t, r.left())
}

func TestASmallJobDoesNotWaitForALargeOne(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.fill(600, func(n int) *Letter { return letter("orders", n) })
	big := r.replay(Filter{})
	r.put(letter("orders", 1000))
	small := r.replay(Filter{IDs: []string{r.newestID()}})

	r.drain("orders", func(*Letter) { time.Sleep(20 * time.Millisecond) })
	r.await(small, Job.Finished)
	big, err := r.Job(t.Context(), big.ID)
	require.NoError(t, err)
	assert.Less(t, big.Done, uint64(590))
}

func TestWhatIsNotSettledIsOfferedAgain(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	job := r.replay(Filter{})
	var resumed []bool
	stop := r.background(func(ctx context.Context) {
		r.Feed(ctx, "orders", func(_ context.Context, l *Letter, _ uint64, done func(bool)) error {
			if resumed = append(resumed, l.Resumed); len(resumed) == 1 {
				return errors.New("the group is stopping")
			}
			done(len(resumed) == 3)
			return nil
		})
	})
	assert.EqualValues(t, 1, r.await(job, Job.Finished).Done)
	stop()
	assert.Equal(t, []bool{false, true, true}, resumed)
}

func TestTheNextFeederRunsWhatIsLeft(t *testing.T) {
	t.Parallel()
	for name, kill := range map[string]bool{"stopped": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t)
			first, second := join(t, server), join(t, server)
			for n := 1; n <= 100; n++ {
				first.put(letter("orders", n))
			}
			job := first.replay(Filter{})
			letters, stop := first.feed("orders")
			require.False(t, receive(t, letters).Resumed)
			receive(t, letters).done(true)
			first.await(job, func(j Job) bool { return j.Done == 1 })
			if kill {
				first.conn.Close()
			}
			stop()

			letters, _ = second.feed("orders")
			for n := 1; n <= 100; n++ {
				if n == 2 {
					continue
				}
				o := receive(t, letters)
				require.Equal(t, fmt.Sprint("orders-", n), o.MessageID)
				if n == 1 || n == 100 {
					assert.Equal(t, n == 1, o.Resumed, o.MessageID)
				}
				o.done(true)
			}
			assert.EqualValues(t, 100, second.await(job, Job.Finished).Done)
			assert.Empty(t, second.left())
		})
	}
}

func TestFeedWaitsForWhatItOffered(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	job := r.replay(Filter{})
	ctx, cancel := context.WithCancel(t.Context())
	r.Feed(ctx, "orders", func(_ context.Context, _ *Letter, _ uint64, done func(bool)) error {
		cancel()
		time.AfterFunc(100*time.Millisecond, func() { done(true) })
		return nil
	})
	assert.Empty(t, r.left())
	r.await(job, func(j Job) bool { return j.Done == 1 })
}

func TestCancelLeavesTheRest(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1), letter("orders", 2))
	job := r.replay(Filter{})
	held, interrupted := make(chan offered, 1), make(chan struct{})
	r.background(func(ctx context.Context) {
		r.Feed(ctx, "orders", func(ctx context.Context, l *Letter, _ uint64, done func(bool)) error {
			if l.Sequence == 1 {
				held <- offered{l, done}
				return nil
			}
			held <- offered{}
			<-ctx.Done()
			close(interrupted)
			return ctx.Err()
		})
	})
	first := receive(t, held)
	receive(t, held)
	job, err := r.Cancel(t.Context(), job.ID, Actor{"lead", "too early"})
	require.NoError(t, err)
	<-interrupted

	first.done(true)
	job = r.await(job, func(j Job) bool { return j.Done == 1 })
	assert.Equal(t, []any{JobCancelled, "lead", "too early"}, []any{job.State, job.CancelledBy, job.CancelReason})
	assert.Equal(t, []string{"orders-2"}, r.left())
	_, err = r.Cancel(t.Context(), "unknown", oncall)
	assert.ErrorIs(t, err, ErrNotFound)
}

func TestAnOldJobLeavesANewStreamAlone(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.put(letter("orders", 1))
	oldID, job := r.newestID(), r.replay(Filter{})
	letters, _ := r.feed("orders")
	old := receive(t, letters)

	require.NoError(t, r.js.DeleteStream(t.Context(), "dead"))
	time.Sleep(2 * time.Millisecond) // an ID tells time in milliseconds
	r.unbind()
	r.put(letter("orders", 2))
	old.done(true)
	r.await(job, Job.Finished)
	_, err := r.Purge(t.Context(), Filter{IDs: []string{oldID}}, oncall)
	require.NoError(t, err)
	assert.Equal(t, []string{"orders-2"}, r.left())
}

func TestEditAndReplay(t *testing.T) {
	t.Parallel()
	r := start(t)
	want := large("orders", 1)
	r.put(want)
	id, data := r.newestID(), random(int(r.conn.MaxPayload()))
	job, err := r.EditAndReplay(t.Context(), id, Edit{Data: &data}, oncall)
	require.NoError(t, err)
	assert.Equal(t, id, job.EditOf)

	header := nats.Header{"Fixed": {"yes"}}
	for range 2 { // the second edit changes nothing
		job, err = r.EditAndReplay(t.Context(), job.Filter.IDs[0], Edit{Header: &header}, oncall)
		require.NoError(t, err)
	}
	require.Equal(t, job.Filter.IDs, []string{r.newestID()})

	letters, _ := r.feed("orders")
	o := receive(t, letters)
	want.Data, want.Header, want.Edited = data, header, true
	requireSame(t, want, o.Letter)
	o.done(true)
	r.await(job, Job.Finished)
	assert.Zero(t, r.state().Msgs)
}

func TestAFailedEditKeepsTheOriginal(t *testing.T) {
	t.Parallel()
	r := start(t, func(c *jetstream.StreamConfig) { c.MaxMsgs = 2 })
	want := letter("orders", 1)
	r.put(want)
	for range MaxJobs {
		r.replay(Filter{})
	}
	id, small, big, huge := r.newestID(), random(1), random(2*maxInline), random(int(r.conn.MaxPayload())+1)
	for _, c := range []struct {
		edit Edit
		want error
	}{
		{Edit{}, ErrInvalid},
		{Edit{Data: &huge}, ErrInvalid},
		{Edit{Header: &nats.Header{"A": {"b\r\nC: d"}}}, ErrInvalid},
		{Edit{Data: &big}, ErrFull},
		{Edit{Data: &small}, ErrBusy},
	} {
		_, err := r.EditAndReplay(t.Context(), id, c.edit, oncall)
		require.ErrorIs(t, err, c.want)
		got, err := r.Get(t.Context(), id)
		require.NoError(t, err)
		requireSame(t, want, got)
		assert.EqualValues(t, 1, r.state().Msgs)
	}
}
