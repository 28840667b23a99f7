import { plainToInstance } from 'class-transformer';

class OrderDto {}
class Customer {
  orders = [];
}
class Order {
  placedAt = new Date(0);
  tags = new Set(['gift']);
  prices = new Map([['EUR', 10]]);
  receipt = Buffer.from('receipt');
}

const dto = () =>
  plainToInstance(OrderDto, {
    note: 'ring twice',
    address: { city: 'Oslo' },
    lines: [{ sku: 'a' }, { sku: 'b' }],
  });

/** An ORM's entities refer to each other, and load a lazy relation when its getter is read. */
function entity() {
  const order = Object.assign(new Order(), { customer: new Customer() });
  order.customer.orders.push(order);
  let loads = 0;
  return Object.defineProperty(order, 'invoices', { enumerable: true, get: () => Promise.resolve(++loads) });
}

const rows = () => Array.from({ length: 2_000 }, (_, id) => ({ id, sku: `sku${id}`, quantity: 1 }));

export const ARGUMENTS = { 'a DTO': dto(), 'an entity': entity(), '2,000 rows': rows() };

/** How to make an argument, and how the method changes it. */
export const ARGUMENT_CHANGES = {
  "deletes a DTO's field": [dto, (order) => delete order.note],
  'adds a field to a DTO': [dto, (order) => (order.id = 1)],
  'sets a nested field': [dto, (order) => (order.address.city = 'Bergen')],
  'takes an item from an array': [dto, (order) => order.lines.shift()],
  'reverses an array': [dto, (order) => order.lines.reverse()],
  "changes an entity's relation": [entity, (order) => order.customer.orders.pop()],
  'moves a Date': [entity, (order) => order.placedAt.setTime(1)],
  'adds to a Set': [entity, (order) => order.tags.add('urgent')],
  "replaces a Map's value": [entity, (order) => order.prices.set('EUR', 9)],
  'overwrites a Buffer': [entity, (order) => order.receipt.fill(0)],
  'changes the last of 2,000 rows': [rows, (all) => all.at(-1).quantity++],
};
