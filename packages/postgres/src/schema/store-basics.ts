export const STORE_BASICS = `
-- Makes the running transaction wait for the disk, even if its session would not.
create function breakwater.commit_durably() returns boolean language plpgsql as $$
begin
  if current_setting('synchronous_commit') = 'off' then perform set_config('synchronous_commit', 'on', true); end if;
  return true;
end $$;

-- The database's clock, in milliseconds since 1970.
create function breakwater.clock_ms() returns float8 language sql as $$
  select date_part('epoch', clock_timestamp()) * 1000
$$;

create function breakwater.from_now(ms float8) returns timestamptz language sql as $$
  select clock_timestamp() + least(ms, 1e14) * interval '1 millisecond'
$$;
`;
