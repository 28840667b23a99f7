import { addressInUrl, formatAddress, splitAddress } from './address.js';

it.each([
  ['Orders.Svc.', 'orders.svc', undefined, 'orders.svc'],
  ['orders:3000', 'orders', 3000, 'orders:3000'],
  ['orders:', 'orders', undefined, 'orders'],
  ['[::1]:5432', '::1', 5432, '[::1]:5432'],
  ['2001:DB8::1', '2001:db8::1', undefined, '[2001:db8::1]'],
  ['a local socket', 'a local socket', undefined, 'a local socket'],
])('splits %s, and writes it again', (text, host, port, written) => {
  expect(splitAddress(text)).toEqual({ host, port });
  expect(formatAddress(host, port)).toBe(written);
});

it.each([
  ['https://user:secret@Pay.example./charges?at=1:2', { host: 'pay.example', port: 443 }],
  ['amqp://[::1]', { host: '::1', port: 5672 }],
  ['ws://broker:80', { host: 'broker', port: 80 }],
  ['nats://broker', { host: 'broker', port: undefined }],
  ['*.svc:3000', { host: '*.svc', port: 3000 }],
  ['orders:port', undefined],
  ['', undefined],
])('finds the address in "%s"', (text, address) => {
  expect(addressInUrl(text)).toEqual(address);
});
