CREATE TABLE stock (
    sku      text PRIMARY KEY,
    quantity bigint NOT NULL CHECK (quantity >= 0)
);

CREATE TABLE stock_changes (
    position   bigint GENERATED ALWAYS AS IDENTITY,
    message_id text PRIMARY KEY,
    sku        text NOT NULL,
    delta      bigint NOT NULL
);
