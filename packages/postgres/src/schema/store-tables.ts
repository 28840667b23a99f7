export const STORE_TABLES = `
-- Makes the running transaction wait for the disk, even if its session would not.
create function breakwater.commit_durably() returns boolean language plpgsql as $$
begin
  if current_setting('synchronous_commit') = 'off' then perform set_config('synchronous_commit', 'on', true); end if;
  return true;
end $$;
`;
