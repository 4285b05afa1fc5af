package group

// seqSetBlocks bounds a seqSet to about 2 MiB. It is reached only while an old message holds the ack floor down.
const seqSetBlocks = 1 << 16

// A seqSet remembers the sequences that a session has finished above the ack floor, so that a message whose ack was
// lost isn't run again, perhaps after later ones of its key. When it is full it starts afresh.
type seqSet struct {
	blocks map[uint64]uint64 // by sequence/64

	// The block last added to stays out of the map.
	index, bits uint64
}

func (s *seqSet) add(seq uint64) {
	if seq/64 != s.index {
		if s.blocks == nil || len(s.blocks) >= seqSetBlocks {
			s.blocks = map[uint64]uint64{}
		}
		s.blocks[s.index] |= s.bits
		s.index, s.bits = seq/64, 0
	}
	s.bits |= 1 << (seq % 64)
}

func (s *seqSet) has(seq uint64) bool {
	bits := s.blocks[seq/64]
	if seq/64 == s.index {
		bits |= s.bits
	}
	return bits&(1<<(seq%64)) != 0
}

// forgetThrough may drop the sequences up to floor.
func (s *seqSet) forgetThrough(floor uint64) {
	for index := range s.blocks {
		if index < floor/64 {
			delete(s.blocks, index)
		}
	}
}
