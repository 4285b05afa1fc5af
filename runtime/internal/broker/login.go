package broker

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// loginOptions checks the files that the plan names, and returns options that read them, and the latest token or
// password, at every reconnect. conn is to hold the connection once there is one.
func (b *Broker) loginOptions(conn *atomic.Pointer[nats.Conn]) ([]nats.Option, error) {
	login := b.login.Load()
	var options []nats.Option
	if login.Token != "" {
		options = append(options, nats.TokenHandler(func() string { return string(b.login.Load().Token) }))
	}
	if login.User != "" {
		options = append(options, nats.UserInfoHandler(func() (user, password string) {
			latest := b.login.Load()
			return latest.User, string(latest.Password)
		}))
	}
	if login.Credentials != "" {
		if _, _, err := readUserKey(login.Credentials); err != nil {
			return nil, fmt.Errorf("nats.credentials: %w", err)
		}
		options = append(options, named("nats.credentials", nats.UserCredentials(login.Credentials), holdsJWT(login.Credentials)))
	}
	if login.NKey != "" {
		_, public, err := readUserKey(login.NKey)
		if err != nil {
			return nil, fmt.Errorf("nats.nkey: %w", err)
		}
		options = append(options, nats.Nkey(public, signWithSeed(login.NKey, conn)))
	}
	if tls := login.TLS; tls != nil {
		options = append(options, nats.Secure())
		if tls.CA != "" {
			options = append(options, named("nats.tls.ca", nats.RootCAs(tls.CA)))
		}
		if tls.Cert != "" {
			options = append(options, named("nats.tls.cert and key", nats.ClientCert(tls.Cert, tls.Key)))
		}
	}
	return options, nil
}

// named puts a config key before the errors of the options that come from it.
func named(key string, options ...nats.Option) nats.Option {
	return func(o *nats.Options) error {
		for _, option := range options {
			if err := option(o); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		return nil
	}
}

// holdsJWT refuses a credentials file with only a seed in it, which the client would send to the server as the JWT.
func holdsJWT(path string) nats.Option {
	return func(o *nats.Options) error {
		read := o.UserJWT
		o.UserJWT = func() (string, error) {
			token, err := read()
			if err != nil {
				return "", err
			}
			if _, err := jwt.DecodeUserClaims(token); err != nil {
				return "", fmt.Errorf("%s holds no user JWT; a file with only a seed goes under nats.nkey", path)
			}
			return token, nil
		}
		_, err := o.UserJWT()
		return err
	}
}

// signWithSeed signs with whatever key the file holds at the time.
func signWithSeed(path string, conn *atomic.Pointer[nats.Conn]) nats.SignatureHandler {
	return func(nonce []byte) ([]byte, error) {
		key, public, err := readUserKey(path)
		if err != nil {
			return nil, err
		}
		defer key.Wipe()
		// The client has no callback for the public key. It holds the connection's lock while it calls this one,
		// so a rotated key can be put in its options, and the attempt after this one presents it.
		if nc := conn.Load(); nc != nil && nc.Opts.Nkey != public {
			nc.Opts.Nkey = public
		}
		return key.Sign(nonce)
	}
}

func readUserKey(path string) (key nkeys.KeyPair, public string, err error) {
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, "", err
	}
	defer clear(contents)
	if key, err = nkeys.ParseDecoratedUserNKey(contents); err != nil {
		return nil, "", fmt.Errorf("%s holds no user seed (SU...): %w", path, err)
	}
	public, err = key.PublicKey()
	return key, public, err
}
