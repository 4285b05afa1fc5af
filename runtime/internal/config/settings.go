package config

import (
	"log/slog"
	"time"

	"github.com/weir/weir/handlers"
)

// The types in this file have the same shape in the file as in the Plan.

// NATS says how to reach the broker.
type NATS struct {
	URLs        []string        `yaml:"url" default:"nats://127.0.0.1:4222" doc:"The servers: one URL, several separated by commas, or a list."`
	Embedded    *Embedded       `doc:"Run a nats-server in this process, instead of connecting to url."`
	Credentials string          `path:"true" doc:"A .creds file with the user's JWT and seed."`
	NKey        string          `yaml:"nkey" path:"true" doc:"A file with the user's nkey seed."`
	Token       handlers.Secret `doc:"A token to log in with."`
	User        string          `doc:"A user name to log in with."`
	Password    handlers.Secret `doc:"The user's password."`
	TLS         *TLS            `doc:"Connect with TLS."`
	Domain      string          `doc:"The JetStream domain, when connecting through a leaf node."`
	InboxPrefix string          `doc:"The prefix of reply subjects, for users who may not subscribe to _INBOX."`
}

// Embedded is a nats-server inside this process.
type Embedded struct {
	Dir    string `default:"data" path:"folder" doc:"The folder that holds its streams."`
	Listen string `default:"127.0.0.1:4222" doc:"Its loopback address. Port 0 picks a free port."`
}

// TLS holds paths of PEM files.
type TLS struct {
	CA   string `path:"true" doc:"The authorities to trust, as PEM; by default, the system's."`
	Cert string `path:"true" doc:"The client certificate, as PEM."`
	Key  string `path:"true" doc:"The certificate's private key, as PEM."`
}

// Admin is the HTTP listener for the Deck, the API, metrics and health.
type Admin struct {
	Listen string     `default:"127.0.0.1:8080" doc:"The address to listen on. Port 0 picks a free port."`
	TLS    *ServerTLS `doc:"Serve HTTPS."`
	Tokens []Token    `doc:"Who may use the Deck and the API. With none, they work only on a loopback address."`
}

// ServerTLS holds the paths of a listener's PEM files.
type ServerTLS struct {
	Cert string `required:"true" path:"true" doc:"The certificate, as PEM."`
	Key  string `required:"true" path:"true" doc:"The certificate's private key, as PEM."`
}

// Token grants a role to whoever presents it.
type Token struct {
	Name  string          `required:"true" doc:"Who holds it, as the history of actions shows."`
	Role  Role            `required:"true" enum:"viewer,operator" doc:"A viewer reads; an operator also acts."`
	Token handlers.Secret `required:"true" doc:"The secret, sent as Authorization: Bearer."`
}

// Role is what a token may do.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
)

// Log sets what is logged, and how.
type Log struct {
	Level  slog.Level `default:"info" enum:"debug,info,warn,error" doc:"The least severe level to log."`
	Format string     `default:"text" enum:"text,json" doc:"How each line is written."`
}

// Storage is where Weir keeps its own data. Zero sizes, ages and replica counts mean "not set".
type Storage struct {
	Create      bool              `default:"true" doc:"Create the bucket and the dead-letter stream when they are missing."`
	State       StateStorage      `doc:"The KV bucket for circuits, permits, attempts and leases."`
	DeadLetters DeadLetterStorage `doc:"The stream for dead letters."`
}

// StateStorage is the KV bucket.
type StateStorage struct {
	Bucket   string `doc:"Its name; by default, weir_NAME."`
	MaxBytes int64  `unit:"bytes" min:"1" doc:"Its greatest size."`
	Replicas int    `min:"1" max:"5" doc:"Its copies; by default, as many as the most replicated source stream has."`
}

// DeadLetterStorage is the dead-letter stream.
type DeadLetterStorage struct {
	Stream   string        `doc:"Its name; by default, weir_NAME_dead_letters."`
	MaxBytes int64         `unit:"bytes" min:"1" doc:"Its greatest size. When it is full, failed messages stay pending."`
	MaxAge   time.Duration `min:"100ms" doc:"How long a dead letter is kept; by default, for ever."`
	Replicas int           `min:"1" max:"5" doc:"Its copies; by default, as many as the most replicated source stream has."`
}

// Stream is a source stream to create when it is missing.
type Stream struct {
	Name      string        `yaml:"-"`
	Subjects  []string      `required:"true" doc:"The subjects that it stores."`
	Retention string        `default:"limits" enum:"limits,interest,workqueue" doc:"When the server removes a message."`
	Storage   string        `default:"file" enum:"file,memory" doc:"Where the server keeps it."`
	Replicas  int           `default:"1" min:"1" max:"5" doc:"Its copies in a cluster."`
	MaxAge    time.Duration `min:"100ms" doc:"How long it keeps a message; by default, for ever."`
	MaxBytes  int64         `unit:"bytes" min:"1" doc:"Its greatest size."`
}
