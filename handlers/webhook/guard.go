package webhook

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"github.com/weir/weir/handlers"
)

// PrivateAddress is the class, beside permanent, of a message whose host is not on the public internet.
var PrivateAddress = handlers.NewClass("private_address")

var errPrivate = handlers.Permanent(PrivateAddress.Wrap(errors.New(
	"a host taken from a message must have a public address; to allow this one, list its network under allow_networks")))

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")

	// reserved are the networks that aren't public although netip takes them for global unicast.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and overlay networks
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host services
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("192.0.2.0/24"),     // documentation
		netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
		netip.MustParsePrefix("198.51.100.0/24"),  // documentation
		netip.MustParsePrefix("203.0.113.0/24"),   // documentation
		netip.MustParsePrefix("240.0.0.0/4"),      // future use
		netip.MustParsePrefix("2001::/23"),        // protocol assignments, with Teredo tunnels
		netip.MustParsePrefix("2001:db8::/32"),    // documentation
		netip.MustParsePrefix("2002::/16"),        // 6to4 tunnels
	}
)

// guard keeps messages from steering requests into the private network. It lists the exceptions.
type guard []netip.Prefix

// control is a net.Dialer's Control. It sees the very address that is about to be connected to, after name resolution,
// so a name cannot pass the check and then resolve to something else.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !g.allows(to.Addr()) {
		return errPrivate
	}
	return nil
}

func (g guard) allows(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr, _ = netip.AddrFromSlice(addr.AsSlice()[12:])
	}
	contains := func(network netip.Prefix) bool { return network.Contains(addr) }
	if slices.ContainsFunc(g, contains) {
		return true
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(reserved, contains)
}
