// Package fleet shares breakers, limits, pauses, attempts and leadership between the replicas of one runtime, through
// one JetStream KV bucket. Process scope is the same logic on a Store in memory.
//
// Each replica answers from its own copy of the state, which one watch keeps current. It changes that copy first and
// the bucket afterwards, by compare-and-set, merging with what others wrote meanwhile. So nothing on a message's path
// waits for KV, a replica without KV goes on with what it sees, and a bucket that was lost is filled again. Only the
// claim of a probe or a role, and an operator's action, go to the bucket first.
//
// Methods documented as "never blocks" do no I/O and call nothing back but Waiter.Wake: they are safe under any lock.
//
// # Records
//
//	fleet.circuit.BREAKER.KEY   a circuit, its timeline and its operators' actions
//	fleet.control.GROUP         a group's pause and its operators' actions
//	fleet.throttle.GROUP.KEY    a throttle
//	fleet.member.REPLICA        a replica's presence and lease, renewed every second
//	fleet.role.ROLE             the lease under which a role is held
//	limit.>, attempt.>          spent permits and attempts, which nobody watches
//	canary.REPLICA              written and removed to learn whether trouble is over
//
// Leases are judged by the wall clock, so replicas' clocks must agree to within half a second.
//
// # Bounds
//
// A message key is any text. One over 200 bytes, or not UTF-8, is kept and shown as its start and a digest.
//
// A key has a circuit from its first failure until it has been closed and free of failures for a sampling window, or
// for 30 days if an operator has acted on it. An open circuit is kept for as long as its breaker is configured. Once a
// breaker has 100,000 circuits, the failures of further keys are not counted, and a warning is logged: those keys stay
// closed, and their messages follow their retry policy, until there is room. No circuit is evicted to make room.
// Likewise a group keeps 100,000 throttled keys; past that, a throttle delays only the message that met it.
package fleet
