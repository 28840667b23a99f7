const STYLE = `
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
  body { max-width: 36rem; margin: auto; padding: 1rem; }
  fieldset { display: grid; grid-template-columns: repeat(4, 1fr); gap: 0.5rem; min-width: 0; margin: 0 0 1rem; padding: 0.75rem; border: 1px solid #8886; border-radius: 10px; }
  legend { padding: 0 0.4rem; font-weight: 600; }
  button { min-height: 44px; padding: 0; border: 1px solid #8888; border-radius: 8px; background: none; color: inherit; font: inherit; cursor: pointer; }
  button[aria-pressed='true'] { border-color: transparent; background: #b02323; color: #fff; }
  button[aria-pressed='true']:first-of-type { background: #116b41; }`;

/** Every name and mood here is one of the demo's own, so none needs escaping. */
export function controlPage(current: ReadonlyMap<string, string>, moods: readonly string[]): string {
  const broken = [...current]
    .filter(([, mood]) => mood !== 'healthy')
    .map(([name, mood]) => `${name} is ${mood}`);
  const groups = [...current].map(([name, now]) => {
    const buttons = moods.map(
      (mood) =>
        `<button formaction="/demo/page/${name}/${mood}" aria-pressed="${mood === now}">${mood}</button>`,
    );
    return `<fieldset><legend>${name}</legend>${buttons.join('')}</fieldset>`;
  });
  return `<!doctype html>
    <html lang="en">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <link rel="icon" href="data:,">
    <title>Break the shop</title>
    <style>${STYLE}</style>
    <h1>Break the shop</h1>
    <p>Press a button, and watch <a href="/breakwater" target="_blank">the dashboard</a>.</p>
    <p role="status"><b>${broken.length > 0 ? `Now ${broken.join(', ')}.` : 'Everything is healthy.'}</b></p>
    <form method="post">${groups.join('')}</form>`;
}
