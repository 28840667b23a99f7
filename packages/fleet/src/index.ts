export { FleetChannel, type FleetMember, type FleetView } from './fleet-channel.js';
