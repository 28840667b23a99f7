import ipaddr from 'ipaddr.js';
import { boundedKey } from '../../../core/src/internal.js';
import { splitAddress } from '../../../platform/src/internal.js';

const PLAIN_IPV4 = /^(?:::ffff:)?(\d+\.\d+\.\d+\.\d+)(?::\d+)?$/i;

/** The framework's `request.ip`, which obeys its trust-proxy setting. One IPv6 user has a whole /64. */
export function addressKey(address: string): string {
  const [, ipv4] = PLAIN_IPV4.exec(address) ?? [];
  if (ipv4) return `ip:${boundedKey(ipv4)}`;

  // Some proxies add the port.
  const bare = splitAddress(address).host;
  if (!ipaddr.IPv6.isValid(bare)) return `ip:${boundedKey(address)}`;
  const parsed = ipaddr.IPv6.parse(bare);
  return `ip:${parsed.isIPv4MappedAddress() ? parsed.toIPv4Address().toString() : parsed.parts.slice(0, 4).join(':')}`;
}
