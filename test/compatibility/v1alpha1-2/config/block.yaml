users: [assistant]
