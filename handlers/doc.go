// Package handlers is the API for writing Weir plugins.
//
// A plugin is a Go package that registers a constructor. The constructor gets the group's typed options and returns a
// [Handler], which gets messages and returns an error. Acking, retrying, rate limiting and measuring are the runtime's job.
//
//	func init() { handlers.Register("invoice", New) }
//
//	type Options struct {
//		URL handlers.Secret `yaml:"url" required:"true" doc:"The ledger's address."`
//	}
//
//	func New(ctx context.Context, opts Options, env *handlers.Env) (handlers.Handler, error) {
//		ledger, err := billing.Dial(ctx, opts.URL.Reveal())
//		if err != nil {
//			return nil, fmt.Errorf("dial ledger: %w", err)
//		}
//		env.OnClose(ledger.Close)
//
//		return handlers.JSON(func(ctx context.Context, m handlers.Msg[Order]) error {
//			if m.Body.ID == "" {
//				return handlers.Permanent(errors.New("order has no id"))
//			}
//			return ledger.Charge(ctx, m.Body)
//		}), nil
//	}
//
// To use it, import it from a main package that calls runtime.Main, and write `handler: invoice` in a group.
// To test it, use package runtime/handlertest.
//
// # Handlers
//
//	               payload as bytes   payload as a Go value
//	one at a time  Func               JSON
//	a whole batch  Batch              JSONBatch
//
// Any of the four works with or without the group's `batch` setting. A handler is called from several goroutines at
// once, and may see a message more than once: [Message].ID is the key to deduplicate by.
//
// A batch handler that returns an error fails the whole batch. To fail one message, call [Message.Fail] and return nil.
// Under `order_by`, a key's messages after a failed one run again later, so leave them undone; [Runnable] does that.
// If it makes several requests in turn, [Turns] spares the messages that the time runs out for.
//
// The context ends at the group's `timeout`. A handler that ignores it keeps its worker and its message until it
// returns. Returning nil late is still a success; any error returned late also has the class timeout.
//
// # Errors
//
// An error's classes decide what happens to the message. A group changes the defaults with on_error and trip_on.
//
//	return err                  retry with backoff; counts toward the circuit breaker
//	return RetryIn(err, delay)  the same, after this delay
//	return Permanent(err)       dead letter at once; the breaker doesn't count it
//	return Undecodable(err)     the same, with the class decode
//	return Fatal(err)           retry; opens the circuit at once
//	return Throttle(err, wait)  the whole group, or key, waits; no attempt is spent
//	return class.Wrap(err)      retry, unless a rule names the class from NewClass
//
// Classes add up, and are found through %w and errors.Join. Each of these functions returns nil for a nil error, so
// `return Permanent(validate(order))` is right and `Throttle(nil, wait)` is a success. An error without a class has the
// class error. A panic is a failure of class panic. The text of an error is logged and stored with a dead letter: keep
// secrets and payloads out of it.
//
// # Options
//
// The group's `options` are decoded strictly into the constructor's struct. Tags on its fields feed the decoder,
// `weir check`, `weir schema` and `weir handlers`:
//
//	yaml:"name"      the key; without it, the field's name in snake_case
//	doc:"text"       the description
//	default:"5s"     the value when the key is absent
//	required:"true"  the key must be there
//	enum:"a,b"       the values allowed
//	min:"1" max:"9"  the range allowed
//
// A field may be a time.Duration, a [Secret] or an encoding.TextUnmarshaler. For checks beyond the tags, give the struct a
// method `Validate() error` that does no I/O, and return an [OptionError] to point at a key's line.
//
// # Reloads and resources
//
// When a reload changes a handler's settings, the new handler is constructed while the old one still runs, and the old
// one is closed after its last message. Keep state in the constructor's closure, not in package variables, and release it
// with [Env.OnClose]. If any constructor fails, the reload changes nothing.
//
// # Metrics, logs and traces
//
// Create metrics in the constructor and pass them through [Metric]: they get the label "group", and their counts carry
// on through reloads. Log with env.Logger's ...Context methods to have the trace id added. The context holds the
// attempt's OpenTelemetry span, and [TraceHeaders] gives the headers that pass it on.
//
// # Middleware
//
// [RegisterMiddleware] registers a wrapper that a group lists under `middleware`, outermost first. It runs inside the
// breaker, the limiter and the timeout, and sees whole batches. After next returns, failures are in its result and in each
// message's [Message.Err].
package handlers
