const LIFETIME = /^(expires|max-age)=/i;

/** All but the value and the lifetime. A client may accept only one of two cookies that differ in anything else. */
function identityOf(cookie: unknown): string {
  const [pair = '', ...attributes] = String(cookie).split(/; */);
  return [pair.split('=', 1)[0], ...attributes.filter((each) => !LIFETIME.test(each))].join(';');
}

/**
 * Removes each cookie that a later one replaces, which changes nothing that a client stores. The list is changed in
 * place, since under Fastify it may belong to the reply or to the raw response.
 */
export function dropReplacedCookies(setCookie: unknown): void {
  if (!Array.isArray(setCookie)) return;
  const identities = setCookie.map(identityOf);
  const kept = setCookie.filter((_, index) => identities.lastIndexOf(identities[index]!) === index);
  if (kept.length < setCookie.length) setCookie.splice(0, Infinity, ...kept);
}
