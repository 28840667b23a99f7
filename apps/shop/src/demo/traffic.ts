const SKUS = ['kettle', 'teapot', 'toaster'];

/** A few customers a second, so that the dashboard has something to show. */
export function startTraffic(url: string): void {
  const ask = (path: string, init?: RequestInit): void => {
    fetch(url + path, init)
      .then((response) => response.text())
      .catch(() => undefined);
  };

  let visit = 0;
  setInterval(() => {
    const sku = SKUS[++visit % SKUS.length]!;
    if (Math.random() < 0.8) ask(`/products/${sku}`);
    if (Math.random() < 0.6) ask(`/products/${sku}/recommendations`);
    if (Math.random() > 0.25) return;
    const body = JSON.stringify({ sku, quantity: 1, card: visit % 10 === 0 ? 'declined' : `card ${visit}` });
    ask('/checkout', { method: 'POST', headers: { 'content-type': 'application/json' }, body });
  }, 80).unref();
}
