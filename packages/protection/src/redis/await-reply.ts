import type { Protection, Target } from '../adapter/client-adapter.js';

/** A promise for the same reply. That of a read is rejected if the server freezes, and the late reply is dropped. */
export function awaitReply(
  protection: Protection,
  target: Target,
  reply: Promise<unknown>,
  isRead: boolean,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const endWait = isRead ? protection.begin(target)?.wait('read', reject) : undefined;
    reply.then(
      (value) => {
        endWait?.();
        protection.noteAnswer(target);
        resolve(value);
      },
      (error: Error) => {
        endWait?.();
        reject(error);
      },
    );
  });
}
