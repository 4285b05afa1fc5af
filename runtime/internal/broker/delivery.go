package broker

import "strings"

// Delivery is what a message's ack subject says about it.
type Delivery struct {
	Count       uint64 // 1 on the first delivery; failures, deferrals and crashes all raise it
	Sequence    uint64 // in the stream
	ConsumerSeq uint64 // rises by one with each delivery, to whichever client
	Published   int64  // Unix nanoseconds
}

// parseAckSubject reads $JS.ACK.[domain.account.]stream.consumer.count.sseq.cseq.time.pending[.more].
// prefix is the part that names the consumer, with its last dot.
func parseAckSubject(subject string) (d Delivery, prefix string, ok bool) {
	names := 6
	switch dots := strings.Count(subject, "."); {
	case dots == 8:
		names = 4
	case dots < 10:
		return d, "", false
	}
	at := 0
	for range names {
		at += strings.IndexByte(subject[at:], '.') + 1
	}
	prefix = subject[:at]

	var fields [4]uint64
	for i := range fields {
		var n uint64
		for ; subject[at] != '.'; at++ {
			digit := subject[at] - '0'
			if digit > 9 {
				return d, "", false
			}
			n = n*10 + uint64(digit)
		}
		fields[i] = n
		at++
	}
	return Delivery{Count: fields[0], Sequence: fields[1], ConsumerSeq: fields[2], Published: int64(fields[3])}, prefix, true
}
