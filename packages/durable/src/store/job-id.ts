// A store knows jobs by id. An id is the user's ticket, with a suffix that keeps each tenant's tickets apart.
import { createHash } from 'node:crypto';
import type { Tenant } from '../../../core/src/internal.js';
import type { StoredJob } from './stored-job.js';

const SUFFIX = /~tenant-[\w-]{22}$/;

function suffixOf(tenant: Tenant): string {
  const digest = createHash('sha256').update(JSON.stringify(tenant ?? null));
  return `~tenant-${digest.digest('base64url').slice(0, 22)}`;
}

/** With no tenant it is the ticket itself, unless that could pass for a tenant's id. */
export function idOfTicket(ticket: string, tenant: Tenant): string {
  return typeof tenant === 'string' || SUFFIX.test(ticket) ? ticket + suffixOf(tenant) : ticket;
}

/** The ticket that the job's submitter was given. */
export function ticketOfJob({ ticket: id, tenant }: StoredJob): string {
  return SUFFIX.test(id) && id.endsWith(suffixOf(tenant)) ? id.replace(SUFFIX, '') : id;
}
