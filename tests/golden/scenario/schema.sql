CREATE TABLE t_types (
  id INT PRIMARY KEY, tiny TINYINT, small SMALLINT UNSIGNED, medium MEDIUMINT, big BIGINT, bits BIT(9), yr YEAR,
  money DECIMAL(20,4), single FLOAT, twice DOUBLE, code CHAR(4), latin VARCHAR(9) CHARACTER SET latin1, note TEXT,
  fixed BINARY(3), bytes BLOB, colour ENUM('red','green'), tags SET('a','b'), doc JSON, day DATE, wall DATETIME(3),
  instant TIMESTAMP(6) NULL, span TIME(1), place POINT
);
INSERT INTO t_types VALUES (
  1, -128, 65535, -8388608, -9223372036854775808, b'100000001', 2155, -12345678901.5, 1.1, 1e-300, 'ab', 'é',
  '世界 😀 "q" \\ \n', 'a', x'00ff', 'green', 'a,b', '{"b": [1, 2.5, null], "a": "x"}', '2025-01-31',
  '2025-01-31 08:00:00.12', '2025-01-31 23:59:59.000001', '-100:20:30.5', POINT(1, 2)
);
INSERT INTO t_types (id) VALUES (2);

CREATE TABLE t_plain (id INT PRIMARY KEY, n INT);
INSERT INTO t_plain VALUES (1, 1), (2, 2), (3, 3), (4, 4);
CREATE TABLE t_pair (name VARCHAR(20), id INT, n INT, PRIMARY KEY (name, id DESC));
INSERT INTO t_pair VALUES ('a:b/c', 1, 1), ('é "x"', 2, 2);
CREATE TABLE shard_0 LIKE t_plain;
CREATE TABLE shard_1 LIKE t_plain;
INSERT INTO shard_0 VALUES (1, 0), (2, 0);
INSERT INTO shard_1 VALUES (1, 1);
CREATE TABLE t_routed (id INT PRIMARY KEY, day DATE NOT NULL);
INSERT INTO t_routed VALUES (1, '2025-01-31'), (2, '2025-02-01');
CREATE TABLE t_large (id INT PRIMARY KEY, note TEXT);

CREATE TABLE t_masked (id INT PRIMARY KEY, phone TEXT, name TEXT, address TEXT, remark TEXT);
INSERT INTO t_masked VALUES (1, '555-0100', 'Ann', 'High Street', 'kept');
CREATE TABLE t_computed (id INT PRIMARY KEY, n INT, price DECIMAL(9,2), unlisted INT);
INSERT INTO t_computed VALUES (1, 2, 1.25, 0), (2, 0, 9, 0);
CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20));
INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bob');
CREATE TABLE t_looked_up (id INT PRIMARY KEY, customer_id INT, INDEX (customer_id));
INSERT INTO t_looked_up VALUES (1, 1), (2, 2);
CREATE TABLE t_mapped LIKE t_plain;
INSERT INTO t_mapped VALUES (1, 1);

CREATE TABLE t_emptied LIKE t_plain;
INSERT INTO t_emptied VALUES (1, 1);
CREATE TABLE t_swept LIKE t_plain;
INSERT INTO t_swept SELECT * FROM t_plain;
CREATE TABLE t_paused LIKE t_plain;
INSERT INTO t_paused VALUES (1, 1);
CREATE TABLE t_rebuilt LIKE t_plain;
INSERT INTO t_rebuilt VALUES (1, 1);

CREATE TABLE t_unfinished (name VARCHAR(9), day DATE, id INT, PRIMARY KEY (name, day, id));
INSERT INTO t_unfinished
WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 200)
SELECT 'é', '2025-01-31', id FROM ids;
