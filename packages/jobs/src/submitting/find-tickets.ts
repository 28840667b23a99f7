import type { BullConnection } from '../bullmq/bull-connection.js';
import { ticketOf } from '../journal/stored-job.js';

const STATES = ['failed', 'active', 'delayed', 'waiting', 'completed'] as const;
const MOST_SEARCHED = 10_000;
const MOST_FOUND = 20;

/** It reads only ids, which hold the tickets. One state at a time, so that no command keeps Redis for long. */
export async function findTickets({ queue }: BullConnection, start: string): Promise<string[]> {
  const [wanted, found] = [start.toLowerCase(), new Set<string>()];
  for (const state of STATES) {
    const tickets = (await queue.getRanges([state], 0, MOST_SEARCHED - 1)).map(ticketOf);
    for (const ticket of tickets) if (ticket.toLowerCase().startsWith(wanted)) found.add(ticket);
  }
  return [...found].slice(0, MOST_FOUND);
}
