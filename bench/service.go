package main

import (
	"net/http"
)

// serve runs an HTTP service in the harness, and returns its URL.
func (l *lab) serve(handle http.HandlerFunc) string {
	listener, server := l.listen(), &http.Server{Handler: handle}
	l.running.Go(func() { l.check(server.Serve(listener)) })
	l.atEnd(func() { server.Close() })
	return "http://" + listener.Addr().String()
}
