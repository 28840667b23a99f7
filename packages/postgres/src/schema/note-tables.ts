import { OTHER_DATABASE } from './job-tables.js';

/** A plan that was made while the table was empty must not scan it once it is full. */
const INDEXED = 'set enable_seqscan = off';

export const NOTE_TABLES = `
-- Stays empty, so that a note which refers to it cannot be committed.
create table breakwater.no_rows (id boolean primary key);

create table breakwater.notes (
  name text collate "C" primary key,
  -- Set until the work has ended. A statement outside a transaction commits at once, and so fails too.
  unfinished boolean constraint run_once_must_end_before_commit
    references breakwater.no_rows deferrable initially deferred,
  result text,
  writer text not null,
  prefix text collate "C" not null,
  record_owner text collate "C",
  record_key text collate "C",
  queue text collate "C",
  job text,
  keep_ms float8 not null,
  -- A note whose job or record is still there outlasts this.
  expires_at timestamptz not null
);
create index on breakwater.notes (record_key) where record_key is not null;
create index on breakwater.notes (expires_at) where queue is null;
create index on breakwater.notes (prefix, queue, expires_at) where queue is not null;

-- Writes an unfinished note, or reads the one that is there. It waits for a transaction that is writing the same note.
-- earlier has the transactions in which the present run has used this name.
create function breakwater.begin_note(in_database text, note json, earlier bigint[]) returns text
language plpgsql ${INDEXED} as $$
declare
  place tid;
  existing breakwater.notes;
  is_used boolean;
begin
  if in_database is distinct from breakwater.database_id() then
    raise 'The notes are in another database' using errcode = '${OTHER_DATABASE}';
  end if;
  -- The insert would wait for a transaction that may be waiting for this one.
  if exists (select from unnest(earlier) as id where id <> txid_current() and txid_status(id) = 'in progress') then
    return json_build_object('state', 'used');
  end if;

  set constraints breakwater.run_once_must_end_before_commit deferred;
  loop
    insert into breakwater.notes values (
      note->>'name', true, null, note->>'writer', note->>'prefix', note->>'recordOwner', note->>'recordKey',
      note->>'queue', note->>'job', (note->>'keepMs')::float8, breakwater.from_now((note->>'keepMs')::float8)
    ) on conflict do nothing returning ctid into place;
    if found then return json_build_object('state', 'new', 'place', place, 'transactionId', txid_current()::text); end if;

    delete from breakwater.notes
      where name = note->>'name' and queue is null and record_key is null and expires_at <= clock_timestamp();
    select * into existing from breakwater.notes where name = note->>'name';
    exit when found;
  end loop;

  is_used := exists (select from unnest(earlier) as id where txid_status(id) is distinct from 'aborted');
  return json_build_object('state', case when is_used then 'used' else 'found' end,
    'result', existing.result, 'writer', existing.writer, 'transactionId', txid_current()::text);
end $$;

-- Stores the result or, with none, deletes the note. It finds the row by its place: under SERIALIZABLE, a read of the
-- index would make unrelated transactions fail each other.
create function breakwater.end_note(in_name text, in_place tid, in_transaction bigint, in_result text) returns boolean
language plpgsql ${INDEXED} as $$
begin
  if txid_current() <> in_transaction then return false; end if;
  if in_result = '' then
    delete from breakwater.notes where ctid = in_place and name is not distinct from in_name;
  else
    update breakwater.notes set unfinished = null, result = in_result
      where ctid = in_place and name is not distinct from in_name;
  end if;
  return found;
end $$;

-- A record's notes end with it. But a record with no answer is deleted so that its request can run again, which is
-- when the notes are needed, so those stay for as long as it would have.
create function breakwater.follow_record() returns trigger language plpgsql ${INDEXED} as $$
begin
  if tg_op = 'INSERT' then
    delete from breakwater.notes where record_key = new.key and prefix = new.prefix and expires_at <= clock_timestamp();
  elsif old.answer is null and old.expires_at > clock_timestamp() then
    update breakwater.notes set expires_at = old.expires_at where record_key = old.key and prefix = old.prefix;
  else
    delete from breakwater.notes where record_key = old.key and prefix = old.prefix;
  end if;
  return null;
end $$;
create trigger notes_follow after insert or delete on breakwater.records
  for each row execute function breakwater.follow_record();
`;
