-- The tables that shop.yaml reads, with a few rows. Run it in a database named `shop`.

CREATE TABLE t_user (
  id   INT PRIMARY KEY,
  name VARCHAR(80) NOT NULL
);

CREATE TABLE t_product (
  id   INT PRIMARY KEY,
  name VARCHAR(120) NOT NULL
);

CREATE TABLE t_order (
  id        BIGINT PRIMARY KEY,
  user_id   INT NOT NULL,
  status    ENUM('new', 'shipped', 'returned') NOT NULL DEFAULT 'new',
  paid      TINYINT(1) NOT NULL DEFAULT 0,
  tags      SET('gift', 'express', 'fragile') NOT NULL DEFAULT '',
  attrs     JSON,
  ship_to   POINT,
  placed_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  FOREIGN KEY (user_id) REFERENCES t_user (id) ON DELETE CASCADE
);

-- A foreign key brings the index that a link needs.
CREATE TABLE t_item (
  id         BIGINT PRIMARY KEY,
  order_id   BIGINT NOT NULL,
  product_id INT,
  sku        VARCHAR(32) NOT NULL,
  quantity   INT NOT NULL,
  price      DECIMAL(10, 2) NOT NULL,
  FOREIGN KEY (order_id) REFERENCES t_order (id) ON DELETE CASCADE ON UPDATE CASCADE,
  FOREIGN KEY (product_id) REFERENCES t_product (id) ON DELETE SET NULL
);

INSERT INTO t_user VALUES (1, 'Ada'), (2, 'Grace');

INSERT INTO t_product VALUES (1, 'Kettle'), (2, 'Teapot'), (3, 'Mug');

INSERT INTO t_order (id, user_id, paid, tags, attrs, ship_to) VALUES
  (1, 1, 1, 'gift,fragile', '{"color": "red"}', POINT(13.4, 52.5)),
  (2, 2, 0, '', '{"color": "blue", "engraving": {"text": "G. H."}}', POINT(-74.0, 40.7)),
  (3, 2, 0, 'express', NULL, NULL);

INSERT INTO t_item VALUES
  (1, 1, 1, 'KET-1', 1, 39.90),
  (2, 1, 3, 'MUG-3', 4, 7.50),
  (3, 2, 2, 'POT-2', 1, 24.00),
  (4, 2, 3, 'MUG-3', 1, 7.50);
