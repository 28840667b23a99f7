export interface Address {
  /** In lower case, with no dot at its end and no brackets around an IPv6 address. */
  readonly host: string;
  readonly port: number | undefined;
}

const HOST_AND_PORT = /^(?:\[(.*)\]|([^:]*))(?::(\d*))?$/;

const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  'http:': 80,
  'https:': 443,
  'ws:': 80,
  'wss:': 443,
  'amqp:': 5672,
  'amqps:': 5671,
};

/** Splits `host`, `host:port` or `[ipv6]:port`. Any other text, such as a bare IPv6 address, is all host. */
export function splitAddress(text: string): Address {
  const [, ipv6, name = text, port] = HOST_AND_PORT.exec(text) ?? [];
  return { host: (ipv6 ?? name).toLowerCase().replace(/\.$/, ''), port: port ? Number(port) : undefined };
}

/** The address in a URL, whose scheme may be left out. Returns `undefined` if the text is no URL or has no host. */
export function addressInUrl(text: string): Address | undefined {
  const url = text.includes('://') ? text : `host://${text}`;
  if (!URL.canParse(url)) return undefined;
  const parsed = new URL(url);
  const { host, port = DEFAULT_PORTS[parsed.protocol] } = splitAddress(parsed.host);
  return host ? { host, port } : undefined;
}

/** Writes `host:port`, or only the host if there is no port. */
export function formatAddress(host: string, port?: number): string {
  const name = splitAddress(host).host;
  return `${name.includes(':') ? `[${name}]` : name}${port ? `:${port}` : ''}`;
}
