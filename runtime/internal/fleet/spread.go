package fleet

import (
	"slices"
	"strings"
)

// candidate is a live replica and the roles that it asks for.
type candidate struct {
	name    string
	wants   []string // sorted
	settled bool     // has been up for a while, and may be given roles that others hold
}

// spread says where roles should go: each free one to the asker that holds fewest of its kind, and held ones from a
// replica to one that holds at least two fewer. holders gives each role's holder, or "". Every replica that knows
// the same reaches the same answer, and each move evens the load, so roles come to rest.
func spread(holders map[string]string, candidates []candidate) (moves map[string]string) {
	slices.SortFunc(candidates, func(a, b candidate) int { return strings.Compare(a.name, b.name) })
	type share struct{ replica, kind string }
	load := map[share]int{}
	for role, holder := range holders {
		load[share{holder, kindOf(role)}]++
	}
	var roles []string
	for _, c := range candidates {
		roles = append(roles, c.wants...)
	}
	slices.Sort(roles)
	roles = slices.Compact(roles)

	moves = map[string]string{}
	for _, free := range []bool{true, false} {
		for _, role := range roles {
			holder, kind := holders[role], kindOf(role)
			if free != (holder == "") {
				continue
			}
			best, fewest := "", load[share{holder, kind}]-1
			for _, c := range candidates {
				n := load[share{c.name, kind}]
				if better := n < fewest || free && best == ""; better && (free || c.settled) {
					if _, asks := slices.BinarySearch(c.wants, role); asks {
						best, fewest = c.name, n
					}
				}
			}
			if best != "" {
				moves[role] = best
				load[share{holder, kind}]--
				load[share{best, kind}]++
			}
		}
	}
	return moves
}

func kindOf(role string) string { return role[:max(0, strings.IndexAny(role, ".:/"))] }
