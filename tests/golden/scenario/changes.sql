INSERT INTO t_types
SELECT 3, tiny, small, medium, big, bits, yr, money, single, twice, code, latin, note, fixed, bytes, colour, tags, doc,
  day, wall, instant, span, place
FROM t_types WHERE id = 1;
BEGIN;
UPDATE t_plain SET n = NULL WHERE id = 1;
DELETE FROM t_plain WHERE id = 2;
UPDATE t_plain SET id = 5 WHERE id = 3;
DELETE FROM shard_0 WHERE id = 1;
UPDATE t_routed SET day = '2025-02-02' WHERE id = 1;
INSERT INTO t_large VALUES (1, REPEAT('x', 20000));
UPDATE t_masked SET phone = '555-0101';
UPDATE t_computed SET n = 2 - n;
UPDATE customers SET name = 'Anna' WHERE id = 1;
COMMIT;
TRUNCATE t_emptied;
TRUNCATE t_swept;
INSERT INTO t_swept VALUES (9, 9);
ALTER TABLE t_paused ADD extra INT;
