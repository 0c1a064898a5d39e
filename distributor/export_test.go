package distributor

// VisitTopics is the scan behind the monitor's search.
var VisitTopics = (*Distributor).visitTopics
