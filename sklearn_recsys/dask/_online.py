fit_online = None
