INSERT INTO t_plain VALUES (2, 20), (6, 6);
DELETE FROM t_plain WHERE id = 4;
UPDATE t_pair SET n = n + 1;
DELETE FROM shard_1;
UPDATE t_routed SET day = '2025-03-01' WHERE id = 2;
UPDATE t_masked SET remark = 'changed';
UPDATE t_computed SET n = 3;
UPDATE customers SET name = 'Bert' WHERE id = 2;
UPDATE t_mapped SET n = 2;
