package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill"
	wmnats "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// runWatermill runs Watermill's router at its best:
//
//   - the push subscriber of pkg/nats, which watermill-nats recommends over its beta pull one
//   - async acks, where the default waits for the server's answer to each
//   - no middleware, no logging, and the unmarshaler that leaves the payload as it is
//   - a subscription for each worker, since each has only one message in the router at a time
//   - a durable that is paused until all have subscribed, or the first would be sent the whole ack window
func runWatermill(js jetstream.JetStream, handle func([]byte)) {
	const durable = "g0"
	subscriber, err := wmnats.NewSubscriberWithNatsConn(js.Conn(), wmnats.SubscriberSubscriptionConfig{
		QueueGroupPrefix: durable,
		SubscribersCount: *workers,
		Unmarshaler:      &wmnats.NATSMarshaler{},
		JetStream: wmnats.JetStreamConfig{
			AckAsync:         true,
			DurablePrefix:    durable,
			SubscribeOptions: []nats.SubOpt{nats.Bind(*stream, durable), nats.ManualAck()},
		},
	}, watermill.NopLogger{})
	check(err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	check(err)
	router.AddConsumerHandler(durable, "data.>", subscriber, func(m *message.Message) error {
		handle(m.Payload)
		return nil
	})
	go func() {
		<-router.Running()
		check(js.Conn().Flush())
		_, err := js.ResumeConsumer(context.Background(), *stream, durable)
		check(err)
	}()
	check(router.Run(context.Background()))
}
