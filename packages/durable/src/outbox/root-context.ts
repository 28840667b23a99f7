const waiting: (() => void)[] = [];
let wake: () => void;

/** The callback is attached as this file loads, and then from within itself, so it never has a caller's context. */
function listen(): void {
  void new Promise<void>((resolve) => (wake = resolve)).then(() => {
    listen();
    for (const start of waiting.splice(0)) start();
  });
}
listen();

/**
 * Runs work outside every async context of its caller, such as the one in which an ORM keeps the open transaction.
 * `AsyncResource` would not do: cls-hooked, which Sequelize uses, keeps its active context through one.
 */
export function runInRootContext<Result>(work: () => Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    waiting.push(() => void work().then(resolve, reject));
    wake();
  });
}
