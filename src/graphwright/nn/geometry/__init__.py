"""What Geom-GCN (Pei et al., ICLR 2020) reads: the nodes as points in a plane, and the relations between them."""
