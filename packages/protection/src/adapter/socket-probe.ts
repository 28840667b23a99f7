import type { Socket } from 'node:net';
import type { Stop } from '../../../platform/src/internal.js';

/** A `Target.probe` for a server that replies to one message on a new socket, with no login. */
export function probeOn(socket: Socket, message: string | Buffer, onEnd: (error?: unknown) => void): Stop {
  let hasEnded = false;
  const end = (error?: unknown): void => {
    if (hasEnded) return;
    hasEnded = true;
    onEnd(error);
  };
  socket.unref().on('error', end);
  socket.on('data', () => end()).on('close', () => end(new Error('The connection closed')));
  socket.write(message);
  return () => {
    hasEnded = true;
    socket.destroy();
  };
}
