package trust

// ServersHeader is on the answers of a control plane with several servers. It has their URLs, separated by commas.
const ServersHeader = "Berth-Servers"
