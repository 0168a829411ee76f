-- A table, and whether a constraint of its own may say ON CONFLICT REPLACE.
SELECT 'table', name, CASE WHEN sql LIKE '%conflict%replace%' THEN 'replaces' END, '', '' FROM sqlite_master WHERE type = 'table'
UNION ALL -- a virtual table, whose arguments may name one that it reads
SELECT 'policy', name, replace(substr(sql, instr(upper(sql), 'USING')), '''', '"'), '', '' FROM sqlite_master
WHERE type = 'table' AND sql LIKE 'CREATE VIRTUAL%'
UNION ALL -- a view, and what it stands for
SELECT 'view', name, substr(sql, length('CREATE ')), '', '' FROM sqlite_master WHERE type = 'view'
UNION ALL -- a table, and what a write sets off
SELECT 'trigger', tbl_name, substr(sql, length('CREATE ')), '', '' FROM sqlite_master WHERE type = 'trigger'
UNION ALL -- a table, one that a delete from it changes, a column, and the one that refers to it
SELECT 'on delete', f."table", m.name, coalesce(f."to", (SELECT name FROM pragma_table_xinfo(f."table") WHERE pk = f.seq + 1)),
  CASE WHEN f.on_delete <> 'SET DEFAULT' THEN f."from" END
FROM sqlite_master m, pragma_foreign_key_list(m.name) f WHERE m.type = 'table' AND f.seq = 0 AND f.on_delete NOT IN ('RESTRICT', 'NO ACTION')
UNION ALL -- a table, and one that an update of this column changes
SELECT 'on update', f."table", m.name, c.name, '' FROM sqlite_master m, pragma_foreign_key_list(m.name) f, pragma_table_xinfo(f."table") c
WHERE m.type = 'table' AND f.on_update NOT IN ('RESTRICT', 'NO ACTION') AND (lower(c.name) = lower(f."to") OR f."to" IS NULL AND c.pk)
UNION ALL -- a table, a key's column, its type and its limit; an id is a whole primary key
SELECT CASE WHEN NOT c.pk THEN 'indexed' WHEN (SELECT max(pk) FROM pragma_table_xinfo(m.name)) = 1 THEN 'id' ELSE 'primary' END,
  m.name, c.name, CASE WHEN c.type LIKE '%int%' THEN 'integer' ELSE 'text' END, '9223372036854775807'
FROM (SELECT name, sql FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%') m, pragma_table_xinfo(m.name) c
WHERE c.hidden = 0
  AND (c.pk OR EXISTS (SELECT 1 FROM pragma_index_list(m.name) l, pragma_index_info(l.name) i WHERE i.seqno = 0 AND i.cid = c.cid))
  AND (c.type LIKE '%int%' OR (c.type LIKE '%char%' OR c.type LIKE '%text%') AND replace(upper(m.sql), 'COLLATE NOCASE', '') NOT LIKE '%COLLATE%')
