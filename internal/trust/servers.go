package trust

// ServersHeader is on the answers of a control plane with several servers. It has their URLs, separated by commas.
const ServersHeader = "Berth-Servers"

// RecallPath is on an agent's port. A POST with ServersHeader tells a node that has lost its server where that now is.
const RecallPath = "/berth/v1/recall"
