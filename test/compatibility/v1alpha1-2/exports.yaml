functions: [Client]
clientMethods: [spawn, sync, previewLink]
