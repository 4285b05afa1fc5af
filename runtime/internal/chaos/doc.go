// Package chaos holds the long fault runs: real Weir processes on a real three-node cluster, seeded faults, and a
// checker that holds every published message to the promises. They need the build tag chaos; see `make chaos` and
// `make soak`.
package chaos
