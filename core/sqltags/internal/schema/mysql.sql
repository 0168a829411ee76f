-- A table, and whether its engine lacks transactions.
SELECT 'table', t.table_name, IF(e.transactions = 'YES', '', 'instant') FROM information_schema.tables t
LEFT JOIN information_schema.engines e ON e.engine = t.engine
WHERE t.table_type NOT LIKE '%VIEW' AND t.table_type <> 'TEMPORARY' AND IFNULL(t.engine, '') <> 'MRG_MyISAM'
  AND t.table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')

-- A view, and what it stands for. A MERGE table is one whose definition isn't shown.
SELECT 'view', table_name, view_definition FROM information_schema.views
WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')

SELECT 'view', table_name FROM information_schema.tables WHERE engine = 'MRG_MyISAM'

-- A table, what a write sets off, and whether that may change the row.
SELECT 'trigger', event_object_table, action_statement, LOWER(action_timing) FROM information_schema.triggers
WHERE trigger_schema <> 'sys'

-- A table, one that a delete from it or an update of a column changes, that column, and the one that refers to it.
SELECT e.event, k.referenced_table_name, k.table_name, k.referenced_column_name, IF(r.delete_rule = 'SET DEFAULT', '', k.column_name)
FROM information_schema.referential_constraints r
JOIN information_schema.key_column_usage k
  ON k.constraint_schema = r.constraint_schema AND k.constraint_name = r.constraint_name AND k.table_name = r.table_name
JOIN (SELECT 'on delete' AS event UNION SELECT 'on update') e
WHERE k.referenced_table_name IS NOT NULL AND IF(e.event = 'on delete', r.delete_rule, r.update_rule) NOT IN ('RESTRICT', 'NO ACTION')

-- A table, a key's column, its type and its limit. An id is a whole primary key.
SELECT CASE WHEN column_key <> 'PRI' THEN 'indexed' WHEN (table_schema, table_name) IN (
    SELECT table_schema, table_name FROM information_schema.statistics WHERE index_name = 'PRIMARY' AND table_schema <> 'mysql'
    GROUP BY 1, 2 HAVING COUNT(*) = 1
  ) THEN 'id' ELSE 'primary' END,
  table_name, column_name, IF(data_type LIKE '%int', 'integer', 'text'),
  CASE data_type WHEN 'tinyint' THEN 127 WHEN 'smallint' THEN 32767 WHEN 'mediumint' THEN 8388607 WHEN 'int' THEN 2147483647
    WHEN 'bigint' THEN 9223372036854775807 ELSE character_maximum_length END
FROM information_schema.columns
WHERE column_key <> '' AND extra NOT LIKE '%GENERATED%' AND table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')
  AND (data_type IN ('tinyint', 'smallint', 'mediumint', 'int', 'bigint') OR data_type IN ('char', 'varchar')
    AND collation_name REGEXP '^(ascii|latin1|utf8|utf8mb[34])_(bin|general_ci|unicode_ci|unicode_520_ci|(0900|uca1400)_(bin|a[is]_c[is]))$|^latin1_swedish_ci$')

-- A routine, and its body.
SELECT 'routine', routine_name, IF(routine_body = 'SQL', routine_definition, '') FROM information_schema.routines
WHERE routine_schema NOT IN ('mysql', 'sys')

-- A backslash in a string is just that.
SELECT 'no escapes' FROM DUAL WHERE @@sql_mode LIKE '%NO_BACKSLASH_ESCAPES%'
