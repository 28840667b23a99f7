import type { JobStore } from '../store/job-store.js';

const STATES = ['dead', 'claimed', 'delayed', 'ready', 'finished'] as const;
const MAX_SEARCHED = 10_000;
const MAX_FOUND = 20;

/** Reads one state at a time, so that no command keeps the store busy for long. */
export async function findTickets(store: JobStore, start: string): Promise<string[]> {
  const [wanted, found] = [start.toLowerCase(), new Set<string>()];
  for (const state of STATES) {
    const tickets = await store.listTickets(state, MAX_SEARCHED);
    for (const ticket of tickets) if (ticket.toLowerCase().startsWith(wanted)) found.add(ticket);
  }
  return [...found].slice(0, MAX_FOUND);
}
