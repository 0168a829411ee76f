WITH rel AS (
  SELECT c.oid, c.relname::text AS name, c.relkind FROM pg_catalog.pg_class c
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'f', 'm', 'v') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
)
SELECT 'table', name, '', '', '' FROM rel WHERE relkind <> 'v'
UNION ALL -- a view, and what it stands for
SELECT 'view', name, pg_get_viewdef(oid), '', '' FROM rel WHERE relkind = 'v'
UNION ALL -- a partition or an heir, and its parent
SELECT 'partition', child.name, parent.name, '', '' FROM pg_catalog.pg_inherits
JOIN rel child ON child.oid = inhrelid JOIN rel parent ON parent.oid = inhparent
UNION ALL -- a table, and what its row security reads
SELECT 'policy', name, pg_get_expr(polqual, polrelid), '', '' FROM pg_catalog.pg_policy JOIN rel ON rel.oid = polrelid
WHERE polqual IS NOT NULL
UNION ALL -- a table, what a write sets off, and whether that may change the row
SELECT 'trigger', name, quote_ident(p.proname) || '()', CASE WHEN tgtype & 3 = 3 THEN 'before' END, '' FROM pg_catalog.pg_trigger
JOIN rel ON rel.oid = tgrelid JOIN pg_catalog.pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal
UNION ALL
SELECT 'trigger', name, substring(pg_get_ruledef(r.oid) FROM ' TO .*'), 'before', '' FROM pg_catalog.pg_rewrite r
JOIN rel ON rel.oid = ev_class WHERE rulename <> '_RETURN'
UNION ALL -- a table, one that a delete from it changes, a column, and the one that refers to it
SELECT 'on delete', parent.name, child.name, p.attname::text, CASE WHEN confdeltype <> 'd' THEN c.attname::text END FROM pg_catalog.pg_constraint
JOIN rel child ON child.oid = conrelid JOIN rel parent ON parent.oid = confrelid
JOIN pg_catalog.pg_attribute p ON p.attrelid = confrelid AND p.attnum = confkey[1]
JOIN pg_catalog.pg_attribute c ON c.attrelid = conrelid AND c.attnum = conkey[1] WHERE confdeltype IN ('c', 'n', 'd')
UNION ALL -- a table, and one that an update of this column changes
SELECT 'on update', parent.name, child.name, attname::text, '' FROM pg_catalog.pg_constraint
JOIN rel child ON child.oid = conrelid JOIN rel parent ON parent.oid = confrelid
JOIN pg_catalog.pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey) WHERE confupdtype IN ('c', 'n', 'd')
UNION ALL -- a table, a key's column, its type and its limit; an id is a whole primary key
SELECT CASE WHEN bool_or(indisprimary AND indimmediate AND indnkeyatts = 1 AND a.attnum = indkey[0]) THEN 'id'
  WHEN bool_or(indisprimary) THEN 'primary' ELSE 'indexed' END, name, a.attname::text,
  CASE WHEN a.atttypid = 'uuid'::regtype THEN 'uuid' WHEN a.attcollation = 0 THEN 'integer' ELSE 'text' END, '9223372036854775807'
FROM pg_catalog.pg_index JOIN rel ON rel.oid = indrelid
JOIN pg_catalog.pg_attribute a ON a.attrelid = indrelid AND (a.attnum = indkey[0] OR indisprimary AND a.attnum = ANY (indkey))
LEFT JOIN pg_catalog.pg_collation co ON co.oid = a.attcollation
WHERE a.atttypid = ANY ('{int2,int4,int8,uuid,text,varchar}'::regtype[]) AND a.attgenerated = '' AND co.collisdeterministic IS NOT FALSE
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute twin
    WHERE twin.attrelid = a.attrelid AND twin.attnum <> a.attnum AND lower(twin.attname) = lower(a.attname))
GROUP BY rel.oid, name, a.attname, a.atttypid, a.attcollation
UNION ALL -- a routine, its body, and whether it only reads; one in C is taken to
SELECT 'routine', proname::text,
  CASE WHEN lanname NOT IN ('sql', 'plpgsql') THEN '' WHEN prosrc <> '' THEN prosrc
    ELSE substring(pg_get_functiondef(p.oid) FROM ' LANGUAGE .*') END,
  CASE WHEN provolatile <> 'v' OR lanname IN ('c', 'internal') THEN 'read-only' END, ''
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
WHERE CASE WHEN nspname ~ '^pg_' OR nspname = 'information_schema' THEN proname ~ '_to_xml|^ts_(stat|rewrite)$|^lo_get$'
  ELSE (provolatile <> 'i' OR lanname IN ('sql', 'plpgsql') OR prokind = 'a') AND p.oid NOT IN ( -- these extensions touch no table of the app's
    SELECT objid FROM pg_catalog.pg_depend JOIN pg_catalog.pg_extension e ON e.oid = refobjid
    WHERE classid = 'pg_catalog.pg_proc'::regclass AND deptype = 'e'
      AND extname IN ('citext', 'fuzzystrmatch', 'hstore', 'intarray', 'ltree', 'pg_trgm', 'pgcrypto', 'unaccent', 'uuid-ossp', 'vector')
  ) END
