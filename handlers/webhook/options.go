package webhook

import (
	"errors"
	"net/netip"

	"github.com/weir/weir/handlers"
)

// Options are the handler's settings.
type Options struct {
	URL            string                     `yaml:"url" required:"true" doc:"Where to send each message. A template."`
	Method         string                     `yaml:"method" default:"POST" enum:"POST,PUT,PATCH,DELETE,GET" doc:"The HTTP method. GET sends no payload."`
	Headers        map[string]handlers.Secret `yaml:"headers" doc:"Headers to send. Each value is a template."`
	ForwardHeaders []string                   `yaml:"forward_headers" doc:"Headers to copy from the message, in any letter case."`
	Body           string                     `yaml:"body" doc:"A template to send in place of the payload: JSON, unless headers sets another Content-Type."`
	Sign           *Sign                      `yaml:"sign" doc:"Sign requests by the Standard Webhooks specification."`
	ExpectJSON     map[string]string          `yaml:"expect_json" doc:"Fields that a successful response must hold, as in {ok: true}."`
	Statuses       map[string]string          `yaml:"statuses" doc:"What a status such as 404 or 4xx means: success, or an error class."`
	AllowNetworks  []netip.Prefix             `yaml:"allow_networks" doc:"Private networks, such as 10.1.0.0/16, that a host taken from a message may be in."`
	AllowPrivate   bool                       `yaml:"allow_private" doc:"Let a host taken from a message be at any address, and be reached through a proxy."`
	TLS            *TLS                       `yaml:"tls" doc:"Certificates for https."`
}

// Sign says where signing secrets come from. A request gets a signature from each, so that they can be rotated.
type Sign struct {
	Secret     []handlers.Secret `yaml:"secret" doc:"A secret (whsec_ and base64), or a list of them."`
	SecretFile string            `yaml:"secret_file" path:"true" doc:"A file of secrets, one a line, read for each request. A template, so that each tenant can have its own."`
}

// TLS adjusts how the server is verified, and gives a client certificate.
type TLS struct {
	CA                 string `yaml:"ca" path:"true" doc:"A PEM file of the authorities to trust, in place of the system's."`
	Cert               string `yaml:"cert" path:"true" doc:"A PEM client certificate, read for each new connection."`
	Key                string `yaml:"key" path:"true" doc:"The client certificate's PEM key."`
	ServerName         string `yaml:"server_name" doc:"The name to verify, if not the URL's host."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" doc:"Accept any server certificate. For tests only."`
}

// Validate reports every problem that shows without opening a file or a connection.
func (o Options) Validate() error {
	_, err := compile(o)
	return err
}

// problems collects option errors, so that all are reported at once.
type problems []error

func (p *problems) add(key string, err error) {
	if err != nil {
		*p = append(*p, handlers.OptionError{Key: key, Err: err})
	}
}

// compile does all the parsing, once.
func compile(o Options) (*webhook, error) {
	var p problems
	w := &webhook{
		blueprint: newBlueprint(o, &p),
		signer:    newSigner(o.Sign, &p),
		statuses:  newStatusMap(o.Statuses, &p),
		expected:  newExpectations(o.ExpectJSON, &p),
	}
	if o.TLS != nil && (o.TLS.Cert == "") != (o.TLS.Key == "") {
		p.add("tls", errors.New("cert and key go together; set both"))
	}
	return w, errors.Join(p...)
}
