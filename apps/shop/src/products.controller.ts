import { Controller, Get, Param } from '@nestjs/common';
import { Priority } from 'nestjs-breakwater';
import { InventoryClient, type Stock } from './clients/inventory.client.js';
import { RecommendationsClient } from './clients/recommendations.client.js';

@Controller('products/:sku')
export class ProductsController {
  constructor(
    private readonly inventory: InventoryClient,
    private readonly recommendations: RecommendationsClient,
  ) {}

  @Get()
  stock(@Param('sku') sku: string): Promise<Stock> {
    return this.inventory.stock(sku);
  }

  @Get('recommendations')
  @Priority('background')
  similar(@Param('sku') sku: string): Promise<string[]> {
    return this.recommendations.forProduct(sku);
  }
}
