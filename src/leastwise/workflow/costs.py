class Size:
    @staticmethod
    def of(*a): return None
