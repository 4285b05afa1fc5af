package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/handlers"
)

// NoSecret is the class of a message whose sign.secret_file is missing or invalid. It is retried: the file may yet arrive.
var NoSecret = handlers.NewClass("no_secret")

const maxSecretFile = 4 << 10

// signer makes the symmetric (v1) signatures of https://www.standardwebhooks.com.
type signer struct {
	keys [][]byte // none: each call names a file
}

func newSigner(o *Sign, p *problems) *signer {
	if o == nil {
		return nil
	}
	if (len(o.Secret) == 0) == (o.SecretFile == "") {
		p.add("sign", errors.New("set either secret or secret_file"))
	}
	s := &signer{}
	for i, secret := range o.Secret {
		key, err := decodeSecret(secret.Reveal())
		p.add(fmt.Sprintf("sign.secret[%d]", i), err)
		s.keys = append(s.keys, key)
	}
	return s
}

func decodeSecret(secret string) ([]byte, error) {
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "=\r\n"))
	if err != nil || len(key) == 0 {
		return nil, errors.New(`a secret must be base64, optionally after "whsec_"; make one with: openssl rand -base64 32`)
	}
	return key, nil
}

func readKeys(path string) (keys [][]byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecretFile+1))
	if err != nil {
		return nil, err
	}
	secrets := strings.Fields(string(text))
	if len(secrets) == 0 || len(text) > maxSecretFile {
		return nil, fmt.Errorf("%s is empty or larger than 4 KiB", path)
	}
	for _, secret := range secrets {
		key, err := decodeSecret(secret)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (s *signer) sign(c *call, now time.Time) (err error) {
	keys := s.keys
	if len(keys) == 0 {
		if keys, err = readKeys(c.secretFile); err != nil {
			return NoSecret.Wrap(fmt.Errorf("read sign.secret_file: %w", err))
		}
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	signatures := make([]string, len(keys))
	for i, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(c.id + "." + timestamp + "."))
		mac.Write(c.body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	c.header.Set("Webhook-Id", c.id)
	c.header.Set("Webhook-Timestamp", timestamp)
	c.header.Set("Webhook-Signature", strings.Join(signatures, " "))
	return nil
}
