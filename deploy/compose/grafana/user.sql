-- Runs the output of `heli population sql-role grafana` once, and sets that user's password.
\set ON_ERROR_STOP on
SELECT NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'grafana') AS is_new \gset
\if :is_new
\include /grafana/reader.sql
\endif
\set password `cat /grafana/password`
ALTER ROLE grafana PASSWORD :'password';
