// Version 12 is compiled for the Node that installed it. Version 13 needs no compiling, and crashes Node 20.
module.exports = process.versions.node.startsWith('20.')
  ? require('better-sqlite3')
  : require('better-sqlite3-13');
