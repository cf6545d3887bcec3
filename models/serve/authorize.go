package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// authorize admits a request that has the key. Where there is no key, it admits this machine's
// programs, but not the sites that its browser has open: one that has pointed its own name at
// loopback (DNS rebinding) is told by Host, and one that posts across sites by Origin.
func (h *handler) authorize(r *http.Request) error {
	if h.APIKey != "" {
		scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got, want := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(h.APIKey)) // so that the length is hidden too
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
			return refuse(http.StatusUnauthorized, "invalid_api_key", `the API key is missing or wrong; send it as "Authorization: Bearer KEY"`)
		}
		return nil
	}

	const fix = "a server with no API key answers only its own machine"
	if _, unix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr); !unix && !isLoopback(r.RemoteAddr) {
		return refuse(http.StatusForbidden, "forbidden_address", "the request is not from loopback; %s", fix)
	}
	if !isLoopback(r.Host) {
		return refuse(http.StatusForbidden, "forbidden_host", "the Host is %.80q, not localhost or a loopback address; %s", r.Host, fix)
	}
	for _, origin := range r.Header.Values("Origin") {
		if page, err := url.Parse(origin); err != nil || !isLoopback(page.Host) {
			return refuse(http.StatusForbidden, "forbidden_origin", "the Origin is %.80q, not a page on localhost; %s", origin, fix)
		}
	}
	return nil
}

// isLoopback takes a host, with or without a port. It resolves no name, since that is what rebinding controls.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}
